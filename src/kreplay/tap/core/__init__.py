"""What recording and replay share. It imports nothing else of the tap."""
