"""What a click is: the field mapping and the rules that topics and files share."""
