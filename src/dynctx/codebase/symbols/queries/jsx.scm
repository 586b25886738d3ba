; uses
((jsx_opening_element name: [(identifier) @call (member_expression property: (_) @call)]) (#match? @call "^[A-Z]"))
((jsx_self_closing_element name: [(identifier) @call (member_expression property: (_) @call)]) (#match? @call "^[A-Z]"))
((jsx_opening_element name: (identifier) @label) (#match? @label "^[a-z]"))
((jsx_self_closing_element name: (identifier) @label) (#match? @label "^[a-z]"))
(jsx_closing_element name: (identifier) @label)
(jsx_attribute . (property_identifier) @label)
