"""What a fixture says by itself. Nothing here runs a build, and all of it streams."""
