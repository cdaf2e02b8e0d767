"""SQL drivers, at their cursors. SQLAlchemy works above them unchanged. `statements` describes the record."""
