"""What programs do to ids in delimited text when they take them for numbers. Logs and catalogues share it."""

WHOLE_FLOAT = r"^(0|[1-9]\d*)\.0$"  # 123.0 is the id 123
ROUNDED = r"^\d\.\d+[eE]\+\d+$"
ROUNDED_CAUSE = "a number that has lost its last digits; save it as text"
