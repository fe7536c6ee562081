"""The rules of the option `prepare`."""

from tffeed.core.preparing import Category, Date, Number

__all__ = ["Category", "Date", "Number"]
