"""What both sides of the PyMySQL seam agree on."""

SEAM = "mysql"
IN_TRANSACTION, AUTOCOMMIT = 1, 2  # bits of a connection's `server_status`
