package cpu

// ArenaPatience is for tests to shorten.
var ArenaPatience = &arenaPatience

// IdleArenaBytes returns the size of the arenas that are being kept.
func IdleArenaBytes() (bytes int) {
	workspaces.Lock()
	defer workspaces.Unlock()
	for _, ws := range workspaces.idle {
		bytes += len(ws.arena.Bytes)
	}
	return bytes
}
