def jobs(): return []
