"""An output folder as a whole: its versions, their exports and reports, and deleting them."""
