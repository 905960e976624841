// Package file reads events from files and pipes, and writes them to files and
// pipes, so that an interrupted run ends as if nothing had happened.
package file

import "hash/crc32"

// Standard names standard input or output.
const Standard = "-"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)
