"""The coverage of the default interval, which is the specification of `method="auto"`."""
