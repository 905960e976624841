package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestImportFromASilentPipeCanBeInterrupted(t *testing.T) {
	silent, w := io.Pipe()
	defer func() { _ = w.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	cmd := stateImportCommand()
	cmd.SetArgs([]string{filepath.Join(t.TempDir(), "state")})
	cmd.SetIn(silent)
	cmd.SilenceErrors = true
	cmd.SilenceUsage = true
	if err := cmd.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), "interrupted") {
		t.Errorf("got %v", err)
	}
}
