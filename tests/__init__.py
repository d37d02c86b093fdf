"""As a package, this folder keeps tests/torch from being imported as `torch`."""
