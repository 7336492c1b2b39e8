"""Any file or frame to known columns: its bytes, layout, headers, numbers and times."""
