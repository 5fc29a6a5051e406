"""Exports of an analysis: the HTML report, slides, workbook and tables, and their redaction."""
