//go:build !unix

package resp

import "net"

// On this platform a directWriter writes nothing, which leaves all to the outbox's blocking write.
type directWriter struct{}

func (*directWriter) open(net.Conn) {}

func (*directWriter) write([]byte) int { return 0 }
