//! Arguments as real models write them. Each is brought to its schema wherever its meaning is plain.

use serde_json::{Map, Value, json};

/// Some models fill in every optional field, with one of these for "nothing".
fn says_nothing(value: &Value) -> bool {
    value.is_null()
        || *value == 0
        || *value == json!([])
        || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// `value` in the shape of `schema`, or else as it was. No list is made a text, since rules have judged a command by now.
pub fn tidy(value: Value, schema: &Value) -> Value {
    let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    match (schema["type"].as_str().unwrap_or_default(), value, parsed) {
        ("object", Value::Object(fields), _) => Value::Object(tidy_fields(fields, schema)),
        ("object", Value::Null, _) => json!({}),
        ("array", Value::Array(items), _) | ("array", _, Some(Value::Array(items))) => {
            items.into_iter().filter(|item| *item != "").map(|item| tidy(item, &schema["items"])).collect()
        }
        ("array", item, _) => tidy(json!([item]), schema),
        ("integer", _, Some(plain @ Value::Number(_))) | ("boolean", _, Some(plain @ Value::Bool(_))) => {
            plain
        }
        ("string", Value::Number(number), _) => number.to_string().into(),
        ("string", Value::String(word), _) if schema["enum"].is_array() => word.trim().to_lowercase().into(),
        (_, value, _) => value,
    }
}

fn tidy_fields(fields: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    let field = |(name, value): (String, Value)| {
        let value = if says_nothing(&value) {
            required(schema).any(|wanted| wanted == name).then_some(value)?
        } else {
            tidy(value, &schema["properties"][&name])
        };
        Some((name, value))
    };
    fields.into_iter().filter_map(field).collect()
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The least that fits `schema`, for the field called `name`.
pub fn example(name: &str, schema: &Value) -> Value {
    match (schema["type"].as_str().unwrap_or_default(), name) {
        ("object", _) => {
            required(schema).map(|name| (name, example(name, &schema["properties"][name]))).collect()
        }
        ("array", _) => json!([example(name, &schema["items"])]),
        ("integer", _) => json!(1),
        ("boolean", _) => json!(false),
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        (_, "goal") => json!("g1"),
        (_, "worker" | "to") => json!("w1"),
        (_, "request" | "question") if schema["description"].is_null() => json!("q1"),
        _ => json!("..."),
    }
}
