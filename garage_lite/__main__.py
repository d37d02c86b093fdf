"""`python -m garage_lite` is the `garage-lite` command."""

from garage_lite.cli import main

if __name__ == "__main__":
    main()
