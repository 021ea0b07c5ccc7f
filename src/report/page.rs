//! The page as it grows, with the files of its figures.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::draw::{Canvas, outlines};
use super::html::{self, escape};
use super::{FIGURES, PAGE};
use crate::Error;
use crate::export::Table;
use crate::files::write_bytes;

/// Starts the comment in which a page lists its files, so that the next page can remove them.
const LISTING: &str = "<!-- Its files: ";

#[derive(Default)]
pub struct Page {
    /// Each heading, with its HTML.
    sections: Vec<(&'static str, String)>,
    files: Vec<(String, Vec<u8>)>,
    tables: Vec<(String, Table)>,
    glyphs: BTreeSet<u16>,
}

/// A drawing that is also a file, with the numbers that it shows.
pub struct Figure<'a> {
    /// That of its files.
    pub name: &'a str,
    pub title: &'a str,
    /// As text.
    pub caption: &'a str,
    pub canvas: Canvas,
    pub numbers: Table,
}

impl Page {
    /// Adds a section, unless `write` finds nothing to say. A model close to divergence may refuse
    /// its own latents, and its curves are then needed most, so that costs only the section.
    pub fn section(
        &mut self,
        heading: &'static str,
        write: impl FnOnce(&mut Self) -> Result<String, Error>,
    ) -> Result<(), Error> {
        let body = match excused(write(self))? {
            Ok(body) => body,
            Err(cause) => format!("<p>This cannot be shown: {}.</p>", escape(&cause)),
        };
        self.sections
            .extend((!body.is_empty()).then_some((heading, body)));
        Ok(())
    }

    /// Keeps the files of a figure, and returns its HTML.
    pub fn figure(&mut self, figure: Figure) -> String {
        let Figure { name, title, .. } = figure;
        self.file(format!("{name}.svg"), figure.canvas.file(title).into());
        self.table(name, figure.numbers);
        format!(
            "<figure id=\"{name}\"><div class=\"wide\">{}</div><figcaption><strong>{title}.</strong> {} \
             <small>{FIGURES}/{name}.svg, .csv</small></figcaption></figure>\n",
            self.drawing(&figure.canvas, title),
            escape(figure.caption)
        )
    }

    /// A drawing that is only in the page.
    pub fn drawing(&mut self, canvas: &Canvas, title: &str) -> String {
        self.glyphs.extend(&canvas.glyphs);
        canvas.inline(title)
    }

    pub fn file(&mut self, name: String, contents: Vec<u8>) {
        self.files.push((name, contents));
    }

    pub fn table(&mut self, name: &str, numbers: Table) {
        self.tables.push((format!("{name}.csv"), numbers));
    }

    /// The page goes last, so that its figures are there, and the earlier page lists its own until they are gone.
    pub fn write(self, title: &str, folder: &Path) -> Result<PathBuf, Error> {
        let figures = folder.join(FIGURES);
        fs::create_dir_all(&figures).map_err(Error::at(&figures))?;
        for (name, contents) in &self.files {
            write_bytes(&figures.join(name), contents)?;
        }
        for (name, table) in &self.tables {
            table.write(&figures.join(name))?;
        }
        let mut body = format!("<svg class=\"glyphs\">{}</svg>\n", outlines(&self.glyphs));
        let numbered = || self.sections.iter().enumerate();
        for (number, (heading, html)) in numbered() {
            body +=
                &format!("<section id=\"s{number}\">\n<h2>{heading}</h2>\n{html}\n</section>\n");
            if number == 0 {
                let links = numbered()
                    .skip(1)
                    .map(|(number, (heading, _))| format!("<a href=\"#s{number}\">{heading}</a> "));
                body += &format!("<nav>{}</nav>\n", links.collect::<String>());
            }
        }
        let files = self.files.iter().map(|(name, _)| name.as_str());
        let names = Vec::from_iter(files.chain(self.tables.iter().map(|(name, _)| name.as_str())));
        body += &format!("{LISTING}{} -->\n", names.join(" "));
        let path = folder.join(PAGE);
        remove_outdated(&path, &figures, &names)?;
        write_bytes(&path, html::document(title, &body).as_bytes())?;
        Ok(path)
    }
}

/// Removes the figures that an earlier page lists, but for the `current` ones. Any other file is the user's.
fn remove_outdated(page: &Path, figures: &Path, current: &[&str]) -> Result<(), Error> {
    let page = fs::read_to_string(page).unwrap_or_default();
    let listing = page.rsplit_once(LISTING);
    let listing = listing.and_then(|(_, rest)| rest.split_once(" -->"));
    let earlier = listing.map_or("", |(names, _)| names).split(' ');
    let outdated = Vec::from_iter(earlier.filter(|name| !current.contains(name)));
    for entry in fs::read_dir(figures).map_err(Error::at(figures))?.flatten() {
        if outdated.iter().any(|&name| entry.file_name() == name) {
            fs::remove_file(entry.path()).map_err(Error::at(&entry.path()))?;
        }
    }
    Ok(())
}

/// Tells a failure that lies in the model's own numbers, which it gives as words, from any other.
pub fn excused<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    match result {
        Err(cause @ (Error::Input(_) | Error::Reference(_) | Error::Drifted { .. })) => {
            Ok(Err(cause.to_string()))
        }
        other => other.map(Ok),
    }
}
