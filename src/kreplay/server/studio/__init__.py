"""The REST API and the pages. Both are thin callers of `desk.Desk`, which checks who may see what."""
