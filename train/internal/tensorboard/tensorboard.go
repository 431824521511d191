// Package tensorboard encodes scalars in the event files that TensorBoard reads:
// Event protocol buffers, each in a TFRecord.
package tensorboard

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"
)

// Protocol buffer tags: the field's number times 8, plus its wire type.
const (
	eventTime, eventStep, eventVersion, eventSummary = 1<<3 | 1, 2 << 3, 3<<3 | 2, 5<<3 | 2
	summaryValue                                     = 1<<3 | 2
	valueTag, valueNumber                            = 1<<3 | 2, 2<<3 | 5
)

// Header returns the record that starts a file.
func Header() []byte { return record(time.Now(), field(eventVersion, []byte("brain.Event:2"))) }

// Scalar returns the record of one point of a series.
func Scalar(at time.Time, step int, name string, x float64) []byte {
	value := binary.LittleEndian.AppendUint32(append(field(valueTag, []byte(name)), valueNumber), math.Float32bits(float32(x)))
	return record(at, append(binary.AppendUvarint([]byte{eventStep}, uint64(step)), field(eventSummary, field(summaryValue, value))...))
}

func field(tag byte, content []byte) []byte {
	return append(binary.AppendUvarint([]byte{tag}, uint64(len(content))), content...)
}

func record(at time.Time, fields []byte) []byte {
	event := append(binary.LittleEndian.AppendUint64([]byte{eventTime}, math.Float64bits(float64(at.UnixMicro())/1e6)), fields...)
	return append(withChecksum(binary.LittleEndian.AppendUint64(nil, uint64(len(event)))), withChecksum(event)...)
}

func withChecksum(content []byte) []byte {
	sum := crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(content, (sum>>15|sum<<17)+0xa282ead8)
}
