package protobuf

import (
	_ "embed" // for Confluent's files
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/genproto/googleapis/type/calendarperiod"
	"google.golang.org/genproto/googleapis/type/color"
	"google.golang.org/genproto/googleapis/type/date"
	"google.golang.org/genproto/googleapis/type/datetime"
	"google.golang.org/genproto/googleapis/type/dayofweek"
	"google.golang.org/genproto/googleapis/type/decimal"
	"google.golang.org/genproto/googleapis/type/expr"
	"google.golang.org/genproto/googleapis/type/fraction"
	"google.golang.org/genproto/googleapis/type/interval"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/genproto/googleapis/type/localized_text"
	"google.golang.org/genproto/googleapis/type/money"
	"google.golang.org/genproto/googleapis/type/month"
	"google.golang.org/genproto/googleapis/type/phone_number"
	"google.golang.org/genproto/googleapis/type/postaladdress"
	"google.golang.org/genproto/googleapis/type/quaternion"
	"google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	//go:embed confluent/meta.proto
	confluentMeta string
	//go:embed confluent/type/decimal.proto
	confluentDecimal string

	confluentFiles = map[string]string{
		"confluent/meta.proto":         confluentMeta,
		"confluent/type/decimal.proto": confluentDecimal,
		// The same file, as some of Confluent's clients name it.
		"confluent/types/decimal.proto": `syntax = "proto3"; import public "confluent/type/decimal.proto";`,
	}

	// standardFiles has what comes with protoc, and looks nowhere else.
	standardFiles = protocompile.WithStandardImports(protocompile.CompositeResolver{})

	googleTypes = []protoreflect.FileDescriptor{
		calendarperiod.File_google_type_calendar_period_proto,
		color.File_google_type_color_proto,
		date.File_google_type_date_proto,
		datetime.File_google_type_datetime_proto,
		dayofweek.File_google_type_dayofweek_proto,
		decimal.File_google_type_decimal_proto,
		expr.File_google_type_expr_proto,
		fraction.File_google_type_fraction_proto,
		interval.File_google_type_interval_proto,
		latlng.File_google_type_latlng_proto,
		localized_text.File_google_type_localized_text_proto,
		money.File_google_type_money_proto,
		month.File_google_type_month_proto,
		phone_number.File_google_type_phone_number_proto,
		postaladdress.File_google_type_postal_address_proto,
		quaternion.File_google_type_quaternion_proto,
		timeofday.File_google_type_timeofday_proto,
	}
)

// googleFile returns a built-in file of google/protobuf or google/type, or nil.
func googleFile(name string) protoreflect.FileDescriptor {
	if strings.HasPrefix(name, standardPrefix) {
		found, _ := standardFiles.FindFileByPath(name) // Desc is nil on an error
		return found.Desc
	}
	for _, file := range googleTypes {
		if file.Path() == name {
			return file
		}
	}
	return nil
}

// standardPrefix starts the names of the files that no reference replaces, since built-in files import them too.
const standardPrefix = "google/protobuf/"
