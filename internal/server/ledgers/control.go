package ledgers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/support/delay"
)

// controlName is the Unix socket, in a gate's directory, by which commands change its keys while it runs.
const controlName = "control"

// A Local is the ledger of a state directory.
type Local struct {
	*embedded.Ledger
	stopControl func()
}

func openLocal(dir string, o embedded.Options, log *slog.Logger) (*Local, error) {
	ledger, err := embedded.Open(dir, o)
	if err != nil {
		return nil, err
	}
	l := &Local{Ledger: ledger, stopControl: func() {}}
	listener, err := listenForControl(dir)
	if err == nil {
		l.stopControl = sync.OnceFunc(serveControl(listener, dir, ledger))
	} else if log != nil {
		// Some file systems hold no sockets, which is no reason to refuse the work.
		log.Warn(fmt.Sprintf("nodup state cannot change the keys of %s while this runs: %v", dir, err))
	}
	return l, nil
}

// Close stops taking commands, and closes the ledger.
func (l *Local) Close() error {
	l.stopControl()
	return l.Ledger.Close()
}

// atSocket calls use with a path to the control socket in dir. The path of a socket is limited to about 100 bytes, so
// a longer one is replaced by a path through a temporary symbolic link.
func atSocket(dir string, use func(path string) error) error {
	if path := filepath.Join(dir, controlName); len(path) < 100 && path[0] != '@' {
		return use(path)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	links, err := os.MkdirTemp("", "nodup")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(links) }() // It holds only the link.
	link := filepath.Join(links, "d")
	if err := os.Symlink(dir, link); err != nil {
		return err
	}
	return use(filepath.Join(link, controlName))
}

// listenForControl opens the control socket in dir. The caller must hold the lock on dir, so any socket that is
// already there was left by a crash, and is removed.
func listenForControl(dir string) (listener *net.UnixListener, err error) {
	err = atSocket(dir, func(path string) error {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Remove(path) // If it stays, listening fails.
		}
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		if err := os.Chmod(path, 0o600); err != nil {
			return errors.Join(err, listener.Close())
		}
		return nil
	})
	return listener, err
}

// serveControl answers commands until stop is called.
func serveControl(listener net.Listener, dir string, ledger *embedded.Ledger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := rpc.NewServer()
	_ = server.RegisterName("Gate", control{ctx, ledger}) // Its methods have the form that is needed.
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				delay.Sleep(ctx, 50*time.Millisecond) // We are stopping, or out of files.
				continue
			}
			tasks.Go(func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				server.ServeConn(conn)
			})
		}
	})
	return func() {
		cancel()
		// Both errors can be ignored, because the next gate replaces a socket that is left behind.
		_ = listener.Close()
		_ = os.Remove(filepath.Join(dir, controlName))
		tasks.Wait()
	}
}

// control has the methods that clients call through the socket.
type control struct {
	ctx    context.Context
	ledger *embedded.Ledger
}

func (c control) Apply(requests []gate.Request, replies *[]gate.Reply) (err error) {
	*replies, err = c.ledger.Apply(c.ctx, requests)
	return err
}

func (c control) Edit(edit Edit, outcomes *[]Outcome) (err error) {
	*outcomes, err = localEditor(c.ledger.Do).apply(c.ctx, edit)
	return err
}

// A controlClient sends commands to the running gate that has locked a directory.
type controlClient struct{ client *rpc.Client }

func dialControl(dir string) (c controlClient, err error) {
	err = atSocket(dir, func(path string) (err error) {
		c.client, err = rpc.Dial("unix", path)
		return err
	})
	return c, err
}

func call[Reply any](ctx context.Context, c controlClient, method string, argument any) (reply Reply, err error) {
	received := new(Reply)
	select {
	case done := <-c.client.Go("Gate."+method, argument, received, nil).Done:
		if done.Error != nil {
			return reply, fmt.Errorf("the running gate: %w", done.Error)
		}
		return *received, nil
	case <-ctx.Done():
		return reply, ctx.Err()
	}
}

func (c controlClient) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := gate.Check(requests...); err != nil {
		return nil, err
	}
	return call[[]gate.Reply](ctx, c, "Apply", requests)
}

func (c controlClient) apply(ctx context.Context, edit Edit) ([]Outcome, error) {
	return call[[]Outcome](ctx, c, "Edit", edit)
}

func (c controlClient) Close() error { return c.client.Close() }
