package embedded

// Size measures the ledger's store, as [exact.Store.Size] does. It returns zeros once the ledger is closed.
func (l *Ledger) Size() (keys, diskBytes, written int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, 0, 0
	}
	return l.tx.store.Size()
}
