"""Where garage kept its helpers for arrays in 2019 and 2020."""
