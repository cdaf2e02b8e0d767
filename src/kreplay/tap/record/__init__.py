"""The recording side of the tap. It imports `core` only, and nothing here may raise into the service."""
