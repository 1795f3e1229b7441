from sessionferry.find.listing import last_own_turn_ms, latest_in_folder

__all__ = ["last_own_turn_ms", "latest_in_folder"]
