"""pymongo, sync and async, at its collections and cursors. A replay selects no server and starts no monitor."""
