"""A schema that was learnt already, used on other data or beside other schemas."""
