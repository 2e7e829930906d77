//! From a list of fields, which may have fields of their own, a type of record.

use tutti_record::{Column, ColumnType, Error, Length, Reason, Result, Type};

use super::Description;
use super::scope::{MAX_BYTES, Scope};
use crate::layout::field::Delimiter;
use crate::layout::{Count, Node, Record, SchemaField, Shape};

pub struct Tree<'a> {
    pub description: &'a Description,
    pub record: Record,
}

impl Tree<'_> {
    pub fn build(mut self, fields: &[SchemaField], scope: &Scope) -> Result<Record> {
        let mut nodes = Vec::new();
        let intact = scope.value("intact").filter(|_| scope.has("intact"));
        let mut members = self.members(fields, scope, intact.is_none(), &mut nodes)?;
        if let Some(name) = intact.map(|name| name.text()) {
            let whole = Column::new(if ["", "true"].contains(&name.as_ref()) { "intact" } else { &name }, Type::RAW);
            if members.iter().any(|(column, _)| column.name == whole.name) {
                return Err(Error::invalid(format!("`{}` names both a field and the intact record", whole.name)));
            }
            if !self.description.settings.is_reading {
                (members, nodes, self.record) = Default::default();
            }
            let (index, plain) = (self.record.fields.len(), Scope::default());
            self.record.fields.push(self.description.field(&whole.name, &whole.declared(), &plain, None, true)?);
            nodes.push(Node::Whole(index));
            members.push((whole, Shape::Field(index)));
            self.record.is_partial = true;
        }
        let ends_in_list = matches!(nodes.last(), Some(Node::Vector { .. } | Node::Tagged { .. }));
        if let Some(last) = self.record.fields.last().filter(|_| ends_in_list) {
            let ending = match scope.last(&["final_delim", "final_delim_string"]) {
                Some((name, value)) => self.description.delimiter(name, value)?,
                None if self.description.settings.bends() => last.delimiter.clone(),
                None => Delimiter::End,
            };
            self.record.ending = Some([last.delimiter.written().to_vec(), ending.written().to_vec()]);
        }
        let (columns, shapes): (Vec<_>, _) = members.into_iter().unzip();
        Ok(Record { columns: columns.into(), shapes, nodes, ..self.record })
    }

    fn members(
        &mut self,
        fields: &[SchemaField],
        outer: &Scope,
        are_last: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<(Column, Shape)>> {
        let mut members = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            let (scope, is_last) = (outer.within(&field.properties), are_last && index + 1 == fields.len());
            let member = self.member(field, &scope, is_last, nodes);
            let (ty, shape) = member.map_err(|error| {
                error.context(format!("column `{}`", field.name)).because(Reason::BadColumn(field.name.clone()))
            })?;
            let (own, is_reading) = (scope.own(), self.description.settings.is_reading);
            if !(own.has("drop") && is_reading || own.has("link") && !own.has("link_keep")) {
                members.push((ty.named(&field.name), shape));
            }
        }
        Ok(members)
    }

    fn member(
        &mut self,
        field: &SchemaField,
        scope: &Scope,
        is_last: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<(ColumnType, Shape)> {
        field.properties.check()?;
        let own = scope.own();
        nodes.extend(own.number("position", 0..=MAX_BYTES)?.map(Node::At));
        nodes.extend(own.number("start", 1..=MAX_BYTES)?.map(|start| Node::At(start - 1)));
        nodes.extend(own.number("skip", 0..=MAX_BYTES)?.map(Node::Skip));
        let reference = own.value("reference").map(|name| {
            let is_named = |link: &crate::layout::Field| link.name == name.text() && link.ty.exact_digits().is_some();
            let found = self.record.fields.iter().rposition(is_named);
            found.ok_or_else(|| Error::invalid(format!("no earlier integer field is called `{}`", name.text())))
        });
        self.value(field, &field.ty, scope, reference.transpose()?, is_last, nodes)
    }

    fn value(
        &mut self,
        field: &SchemaField,
        declared: &ColumnType,
        scope: &Scope,
        reference: Option<usize>,
        is_last: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<(ColumnType, Shape)> {
        let linked = reference.map(|field| Count::Field { field, least: 0, most: MAX_BYTES });
        let (list, own) = (self.record.lists, scope.own());
        let (ty, shape) = match &declared.ty {
            Type::Vector { element, length } => {
                self.record.lists += 1;
                let count = match (*length, linked.or(scope.prefix("vector_prefix")?.map(Count::Prefix))) {
                    (Length::Fixed(count), _) => Count::Fixed(count as usize),
                    (_, Some(count)) => count,
                    _ if is_last => Count::Rest,
                    _ => {
                        let help = "give it a length, as in `vector[int32, 3]`, or `vector_prefix` or `reference`";
                        return Err(Error::invalid("nothing says how many elements the vector has").help(help));
                    }
                };
                let mut body = Vec::new();
                let (element, shape) = self.value(field, element, scope, None, false, &mut body)?;
                nodes.push(Node::Vector { list, count, element: body });
                let length = if let Length::Max(_) = length { Length::Unbounded } else { *length };
                (Type::Vector { element: Box::new(element), length }, Shape::Vector(list, Box::new(shape)))
            }
            Type::Subrecord(_) => {
                let (columns, shapes): (Vec<_>, _) =
                    self.members(&field.fields, scope, is_last, nodes)?.into_iter().unzip();
                if columns.is_empty() {
                    return Err(Error::invalid("every field of the subrecord is dropped"));
                }
                (Type::Subrecord(columns), Shape::Subrecord(shapes))
            }
            Type::Tagged(_) => {
                self.record.lists += 1;
                let fixed = own.number("tagcase", 0..=field.fields.len().saturating_sub(1))?.map(Count::Fixed);
                let tag = fixed.or(linked).or(own.prefix("prefix")?.map(Count::Prefix)).ok_or_else(|| {
                    Error::invalid("nothing says which case a record has")
                        .help("give `prefix`, `reference` or `tagcase`")
                })?;
                let (mut columns, mut shapes, mut cases) = (Vec::new(), Vec::new(), Vec::new());
                let inherited = scope.without_own("prefix");
                for case in &field.fields {
                    let mut body = Vec::new();
                    let (ty, shape) = self.member(case, &inherited.within(&case.properties), false, &mut body)?;
                    columns.push(ty.named(&case.name));
                    shapes.push(shape);
                    cases.push(body);
                }
                nodes.push(Node::Tagged { list, tag, cases });
                (Type::Tagged(columns), Shape::Tagged(list, shapes))
            }
            _ => {
                let index = self.record.fields.len();
                self.record.fields.push(self.description.field(&field.name, declared, scope, reference, is_last)?);
                nodes.push(Node::Field(index));
                (declared.ty.clone(), Shape::Field(index))
            }
        };
        Ok((ColumnType { ty, nullable: declared.nullable }, shape))
    }
}
