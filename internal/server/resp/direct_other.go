//go:build !unix

package resp

import "net"

// A directWriter writes nothing here, which leaves it all to the write that waits.
type directWriter struct{}

func (*directWriter) open(net.Conn) {}

func (*directWriter) write([]byte) int { return 0 }
