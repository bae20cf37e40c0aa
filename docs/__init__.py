"""The manual. It is a package so that the tests can import its scripts."""
