"""The picker: a few letters and Enter resume a conversation. Only `app` needs the terminal library."""
