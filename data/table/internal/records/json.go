package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
)

// readJSON reads an array of objects, or objects one after another, as JSON Lines are.
func (f File) readJSON(r *bufio.Reader, emit func(Row) error) error {
	start, err := peek(r)
	if err != nil {
		return err
	}
	limit := &rowLimit{Reader: r}
	lines := &lineIndex{Reader: limit}
	decoder := json.NewDecoder(lines)
	inArray := bytes.HasPrefix(bytes.TrimSpace(start), []byte("["))
	if inArray {
		_, _ = decoder.Token() // it has been seen
	}
	for ; ; limit.read = 0 {
		if inArray && !decoder.More() {
			if _, err := decoder.Token(); err != nil {
				return f.jsonError(decoder, lines, err)
			}
			inArray = false
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) && !inArray {
			return nil
		} else if err != nil {
			return f.jsonError(decoder, lines, err)
		}
		row := Row{Line: lines.at(decoder.InputOffset() - int64(len(raw)))}
		var object map[string]json.RawMessage
		if json.Unmarshal(raw, &object) != nil || object == nil {
			return f.faultAt(row.Line, "not one JSON object, but %.40s", raw)
		}
		row.names = slices.Sorted(maps.Keys(object))
		for _, name := range row.names {
			row.values = append(row.values, jsonValue(object[name]))
		}
		if err := emit(row); err != nil {
			return err
		}
	}
}

// jsonValue returns a value as a Row holds it. A list or an object stays as it is written, with its keys in order.
func jsonValue(raw json.RawMessage) (value any) {
	switch raw[0] {
	case '[', '{':
		return raw
	case '"', 't', 'f', 'n':
		_ = json.Unmarshal(raw, &value) // it has been parsed before
		return value
	}
	return json.Number(raw)
}

// jsonError gives an error the line on which its row starts.
func (f File) jsonError(decoder *json.Decoder, lines *lineIndex, err error) error {
	rest, _ := io.ReadAll(decoder.Buffered()) // it is in memory
	line := lines.at(decoder.InputOffset() + int64(len(rest)-len(bytes.TrimLeft(rest, " \t\r\n"))))
	switch _, syntax := errors.AsType[*json.SyntaxError](err); {
	case syntax:
		return f.faultAt(line, "not one JSON object: %v", err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return f.faultAt(line, "not one JSON object: the file is cut short")
	case errors.Is(err, errLongRow):
		return f.faultAt(line, "%v", err)
	}
	return err
}

// A lineIndex tells the line of an offset in what has been read through it.
type lineIndex struct {
	io.Reader
	ahead  []byte // what follows offset
	offset int64
	breaks int // before offset
}

func (l *lineIndex) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.ahead = append(l.ahead, p[:n]...)
	return n, err
}

// at takes offsets in ascending order.
func (l *lineIndex) at(offset int64) int {
	passed := l.ahead[:offset-l.offset]
	l.ahead, l.offset, l.breaks = l.ahead[len(passed):], offset, l.breaks+bytes.Count(passed, []byte("\n"))
	return l.breaks + 1
}
