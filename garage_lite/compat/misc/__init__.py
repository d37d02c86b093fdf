"""Where the releases of 2019 and 2020 have their helpers for arrays."""
