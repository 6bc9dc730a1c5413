"""Reading catalogue records, alike from the topic, from files and from HTTP requests.

`reader.CatalogReader` finds the fields with the clicks' `FieldNames`, under the names in `shops`. `values`
converts them, and `attributes` keeps the rest.
"""
