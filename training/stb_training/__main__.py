"""`python -m stb_training` is the `stb` command."""

from stb_training.cli import main

if __name__ == "__main__":
    main()
