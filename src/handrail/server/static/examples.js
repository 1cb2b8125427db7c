const REVIEW_SCHEMA = `{
  "type": "object",
  "properties": {
    "product": {"type": "string", "maxLength": 40},
    "sentiment": {"enum": ["positive", "negative"]},
    "stars": {
      "type": "integer", "minimum": 1, "maximum": 5
    }
  },
  "required": ["product", "sentiment", "stars"],
  "additionalProperties": false
}`;

// The first example of each kind is also what the editor starts from when that kind is picked.
const EXAMPLES = [
  {
    name: "Read a review",
    prompt: 'Give the product, sentiment and stars of this review as JSON: "I love this kettle. It boils in a minute."',
    kind: "json",
    source: REVIEW_SCHEMA,
  },
  {
    name: "Catch a value that the schema forced",
    prompt: 'Give the product, the sentiment and the stars as JSON: "I love this kettle. 9 out of 10!"',
    kind: "json",
    source: REVIEW_SCHEMA,
  },
  {
    name: "A date, and nothing else",
    prompt: "On what date did Apollo 11 land on the Moon? Answer as YYYY-MM-DD.",
    kind: "regex",
    source: String.raw`[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])`,
  },
  {
    name: "SQL over known columns",
    prompt: "Write SQL for the names of users older than 30. The table users has name, age and city.",
    kind: "grammar",
    source: `start: "SELECT " columns " FROM users" where? ";"
columns: "*" | column (", " column)*
where: " WHERE " column OPERATOR value
column: "name" | "age" | "city"
value: /[0-9]{1,3}/ | /'[A-Za-z ]{1,20}'/
OPERATOR: " = " | " < " | " > "`,
  },
  {
    name: "Describe the sky without saying blue",
    prompt: "What colour is the sky on a clear day? Answer in one sentence.",
    kind: "ban",
    source: "blue\nsky",
  },
];
