package file

import (
	"fmt"

	"example.com/nodup/internal/record/format"
)

// CheckInputName refuses a file that is named for a binary format.
func CheckInputName(path string) error {
	if err := format.CheckInputName(Uncompressed(path)); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}

// CheckOutputName refuses a file that is named for another format than the one that is written to it.
func CheckOutputName(path string, written format.Options) error {
	if err := format.CheckOutputName(Uncompressed(path), written); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
