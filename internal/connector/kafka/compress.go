package kafka

import (
	"bytes"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A fittingCompressor turns to stronger codecs for a batch that a topic would
// not take otherwise. A record that fitted the input may have been compressed by any of them.
type fittingCompressor struct {
	codecs   []kgo.Compressor
	maxBytes int
}

func newFittingCompressor(batchBytes map[string]int32) (fittingCompressor, error) {
	c := fittingCompressor{maxBytes: int(slices.Min(slices.Collect(maps.Values(batchBytes)))) - batchOverhead}
	// More consumers can read gzip than zstd.
	for _, codec := range []kgo.CompressionCodec{kgo.SnappyCompression(), kgo.GzipCompression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			return c, err
		}
		c.codecs = append(c.codecs, compressor)
	}
	return c, nil
}

// Compress implements [kgo.Compressor]. If no codec makes the batch fit every topic, it takes the best.
func (c fittingCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	best, bestCodec := c.codecs[0].Compress(dst, src, flags...)
	for _, stronger := range c.codecs[1:] {
		if len(best) <= c.maxBytes {
			break
		}
		packed, codec := stronger.Compress(new(bytes.Buffer), src, flags...)
		if codec > kgo.CodecNone && len(packed) < len(best) {
			best, bestCodec = packed, codec
		}
	}
	return best, bestCodec
}
