"""The types of a property. This module imports nothing, so that commands start quickly."""

DECIMAL_POINT = "decimal-point"
DECIMAL_COMMA = "decimal-comma"
TEXT = "text"
AMBIGUOUS = "ambiguous"  # numbers that differ between the two formats
PROPERTY_TYPES = {
    DECIMAL_POINT: "Number, as in 1,234.5",
    DECIMAL_COMMA: "Number, as in 1.234,5",
    TEXT: "Text",
}
