"""Parsers for the file formats that several datasets share."""
