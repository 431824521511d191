// Package tensorboard writes scalars to the event files that TensorBoard reads:
// Event protocol buffers, each in a TFRecord.
package tensorboard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Protocol buffer tags: the field's number times 8, plus its wire type.
const (
	eventTime, eventStep, eventVersion, eventSummary = 1<<3 | 1, 2 << 3, 3<<3 | 2, 5<<3 | 2
	eventSession, sessionStatus, statusStart         = 7<<3 | 2, 1 << 3, 1
	summaryValue                                     = 1<<3 | 2
	valueTag, valueNumber                            = 1<<3 | 2, 2<<3 | 5
)

// A File is an event file that is being written.
type File struct{ *os.File }

// Create starts a new file in a folder, for the steps from first on. TensorBoard reads
// files in order of name, and drops what the earlier ones say of the repeated steps.
func Create(folder string, first int) (*File, error) {
	name := "events.out.tfevents.scree"
	for number := 2; ; number++ {
		file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprintf("events.out.tfevents.scree.%06d", number)
			continue
		} else if err != nil {
			return nil, err
		}
		// TensorBoard takes only a start that is not the first it sees for a restart.
		start := record(append(stepField(first), field(eventSession, []byte{sessionStatus, statusStart})...))
		if _, err := file.Write(slices.Concat(record(field(eventVersion, []byte("brain.Event:2"))), start, start)); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		return &File{file}, nil
	}
}

// Add writes one point of each series.
func (f *File) Add(step int, scalars map[string]float64) error {
	var records []byte
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		value := binary.LittleEndian.AppendUint32(append(field(valueTag, []byte(name)), valueNumber), math.Float32bits(float32(scalars[name])))
		records = append(records, record(append(stepField(step), field(eventSummary, field(summaryValue, value))...))...)
	}
	_, err := f.Write(records)
	return err
}

func stepField(step int) []byte { return binary.AppendUvarint([]byte{eventStep}, uint64(step)) }

func field(tag byte, content []byte) []byte {
	return append(binary.AppendUvarint([]byte{tag}, uint64(len(content))), content...)
}

func record(fields []byte) []byte {
	event := append(binary.LittleEndian.AppendUint64([]byte{eventTime}, math.Float64bits(float64(time.Now().UnixMicro())/1e6)), fields...)
	return append(withChecksum(binary.LittleEndian.AppendUint64(nil, uint64(len(event)))), withChecksum(event)...)
}

func withChecksum(content []byte) []byte {
	sum := crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(content, (sum>>15|sum<<17)+0xa282ead8)
}
