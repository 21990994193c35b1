-- The README is the home page, read from the root of a checkout: its links lead into nbs/, and built pages are not there.
function Link(link)
  if FORMAT:match("html") or link.target:match("^%a+:") or link.target:match("^#") then
    return nil
  end
  if link.target:match("%.html$") or link.target == "reference.qmd" then
    return link.content
  end
  link.target = "nbs/" .. link.target
  return link
end
