package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/nodup/internal/job/saved"
	"example.com/nodup/internal/store/snapshot"
)

func stateBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup DIR DEST",
		Short: "Copy a state, even while it is in use, to a directory or S3",
		Long: `Make a consistent copy of any state, even while it is in use. That of a gate has every
key that was acknowledged before the backup began, and that of a job its last checkpoint.

DEST is a new or empty directory, or s3://BUCKET/PREFIX. To restore a directory, give it
as --state. To restore from S3, download it first with nodup state restore.`,
		Example: `  nodup state backup ./gate /backups/gate-monday
  nodup state backup ./gate s3://backups/gate/monday`,
		ValidArgsFunction: completeDirectory,
	}
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only warnings and errors")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 {
			return errors.New("name a state directory, and the directory or s3:// URL to copy it to")
		}
		if isStoreURL(args[0]) {
			return errors.New("back up a --store with its own tools, or with nodup state export")
		}
		to, err := snapshot.Open(args[1])
		if err != nil {
			return err
		}
		size, err := saved.Backup(cmd.Context(), args[0], to)
		if err != nil {
			return failed(explainDamage(err, args[0]))
		}
		slog.New(newConsole(cmd.ErrOrStderr(), *quiet)).Info(fmt.Sprintf("copied %s of %s to %s", humanize.IBytes(uint64(size)), args[0], to))
		return nil
	}
	return cmd
}

func stateRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "restore BACKUP DIR",
		Short:             "Download a backup into a new state directory",
		Example:           "  nodup state restore s3://backups/gate/monday ./gate",
		ValidArgsFunction: completeDirectory,
	}
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only warnings and errors")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 || args[1] == "" {
			return errors.New("name a backup, and a new state directory")
		}
		if err := checkStateDir(args[1]); err != nil {
			return err
		}
		from, err := snapshot.Open(args[0])
		if err != nil {
			return err
		}
		size, err := saved.Restore(cmd.Context(), from, args[1])
		if err != nil {
			return failed(err)
		}
		slog.New(newConsole(cmd.ErrOrStderr(), *quiet)).Info(fmt.Sprintf("restored %s to %s; give that as --state", humanize.IBytes(uint64(size)), args[1]))
		return nil
	}
	return cmd
}
