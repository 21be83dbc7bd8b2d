package harness

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrorCodes returns those of all parts of a reply, which may be nil.
func ErrorCodes(resp kmsg.Response) []int16 {
	return appendCodes(nil, reflect.Indirect(reflect.ValueOf(resp)))
}

func appendCodes(codes []int16, v reflect.Value) []int16 {
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" {
				codes = append(codes, int16(value.Int()))
			}
			codes = appendCodes(codes, value)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			codes = appendCodes(codes, v.Index(i))
		}
	}
	return codes
}

// HasError reports whether any part of a reply has one of the errors.
func HasError(resp kmsg.Response, errs ...*kerr.Error) bool {
	codes := ErrorCodes(resp)
	return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return slices.Contains(codes, err.Code) })
}

func firstError(resp kmsg.Response) int16 { return cmp.Or(ErrorCodes(resp)...) }
