"""The desktop: a local web app over the same functions as the command line."""
