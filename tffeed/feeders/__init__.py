"""The public classes. They check options and join the parts, and differ only in their source."""
