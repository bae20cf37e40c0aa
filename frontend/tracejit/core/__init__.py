"""The inner paths of MegEngine that ported programs import."""
