"""The forms that lines on a console have, and the record that each becomes. `table.py` lists them."""
