"""Files in a folder or an S3 bucket, and which installation owns them.

It may import only the modules at the top of `streams`.
"""
