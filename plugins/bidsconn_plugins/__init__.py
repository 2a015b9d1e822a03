"""The built-in plugins. Each registers and runs as a third-party plugin does."""
