"""`python -m stb_training` is the `stb` command."""

from stb_training._cli import main

if __name__ == "__main__":
    main()
