"""What users type and save: YAML documents, fields, formulas, settings and files."""
